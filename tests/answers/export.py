"""Write the public datasets as CSV for the R scripts here, which make the JSON files beside them.

python -m tests.answers.export DIR
cd tests/answers && Rscript lm.R DIR && Rscript fixest.R DIR
"""

import re
import sys
from pathlib import Path

from tests.support.public import public

if __name__ == "__main__":
    scripts = "".join(path.read_text() for path in Path(__file__).parent.glob("*.R"))
    for name in set(re.findall(r'"(\w+::[\w.]+)"', scripts)):
        public(name).to_csv(Path(sys.argv[1], f"{name}.csv"), index=False)
