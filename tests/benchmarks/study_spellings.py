"""Promise 7 on many drawn spellings: python -m tests.benchmarks.study_spellings [count] [first]."""

import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.spellings import outcome


def main(count=2000, first=1000):
    verdicts, reasons = Counter(), Counter()
    for seed in range(first, first + count):
        with tempfile.TemporaryDirectory() as folder:
            try:
                verdict, said = outcome(seed, Path(folder))
            except Exception as error:  # A raw error breaks the promise too.
                verdict, said = f"wrong: {error!r}", ""
        verdicts[verdict.split(":")[0]] += 1
        if verdict.startswith("wrong"):
            print(seed, said, verdict, sep="; ", flush=True)
        elif verdict != "same":
            reasons[re.sub(r"/\S+|\d+", "…", verdict)[:110]] += 1
    for reason, times in reasons.most_common():
        print(f"{times:5} {reason}")
    print(", ".join(f"{n} {verdict} ({n / count:.1%})" for verdict, n in verdicts.most_common()))
    return int(verdicts["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
