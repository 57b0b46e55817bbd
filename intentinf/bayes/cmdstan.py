"""Run this to fetch CmdStan and compile the shipped program ahead of time."""

import logging
import sys

from intentinf.bayes.stan.toolchain import compiled, find_cmdstan, stan_source
from intentinf.errors import IntentinfError

if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        compiled(stan_source(None))
    except IntentinfError as error:
        sys.exit(str(error))
    logging.info("CmdStan is ready: %s", find_cmdstan())
