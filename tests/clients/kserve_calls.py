"""Runs in an environment that has KServe. Prints what its client finds of the model `line`."""

import asyncio
import json
import sys

import numpy as np
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig


async def main(url):
    async with InferenceRESTClient(RESTConfig(protocol="v2")) as client:
        found = {
            "live": await client.is_server_live(url),
            "ready": await client.is_server_ready(url),
            "model": await client.is_model_ready(url, "line"),
        }
        for form, binary in [("json", False), ("binary", True)]:
            tensor, headers = InferInput("x", [2, 1], "FP64"), {}
            tensor.set_data_from_numpy(np.array([[3.0], [10.0]]), binary_data=binary)
            request = InferRequest("line", [tensor], parameters={"binary_data_output": binary})
            reply = await client.infer(url, request, "line", response_headers=headers)
            found[form] = [headers["content-type"], reply.outputs[0].as_numpy().round(9).tolist()]
    print(json.dumps(found))


asyncio.run(main(sys.argv[1]))
