"""Goes once the driver calls `Evidence`."""


class Learner:
    def __init__(self, *args: object) -> None: ...

    def observe(self, *args: object) -> None: ...
