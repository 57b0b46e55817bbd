"""The command line from a checkout. `python run.py --help` lists the tasks and the keys."""

from intentinf.pipeline.main import main

if __name__ == "__main__":
    main()
