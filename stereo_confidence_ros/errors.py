"""The errors that reach users, each as one line that names the cause."""


class StereoError(ValueError):
    """An input, file or setting that cannot be used. The next good input works."""


class DeviceError(RuntimeError):
    """The GPU is missing, out of memory or lost. The pipeline cannot go on."""


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
