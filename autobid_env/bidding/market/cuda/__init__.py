"""The synthetic market on a GPU. Only this package and `utils.cuda` import the CUDA compiler."""
