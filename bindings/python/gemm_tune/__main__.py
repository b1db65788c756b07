"""`python -m gemm_tune`, which is also installed as `gemm-tune`."""

from ._command import main

if __name__ == "__main__":
    main()
