from importlib.util import find_spec

collect_ignore_glob = [] if find_spec("numba_cuda_mlir") else ["test_*.py"]
