"""The interfaces of Gymnasium and other libraries, over the same simulators."""
