# Every kind of fault once, and a crash at every named point.
python -m bench.chaos --short
