"""`streamproc simulate`"""

from streamproc.settings.simulation import SimulationSettings


class Options(SimulationSettings):
    pass


def main(options: Options) -> None:
    from streamproc.simulate.run import simulate

    print(simulate(options))
