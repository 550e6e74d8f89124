"""Runs in an environment that has MLflow. Prints what its client finds of the default model."""

import json
import sys

import pandas as pd
from mlflow.pyfunc.scoring_server.client import ScoringServerClient

client = ScoringServerClient("127.0.0.1", sys.argv[1])
client.ping()
answer = client.invoke(pd.DataFrame({"x": [3, 10]}))
print(json.dumps([client.get_version(), answer["predictions"]]))
