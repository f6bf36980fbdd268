"""`streamproc simulate`"""

from streamproc.settings.simulation import SimulationSettings


class Options(SimulationSettings):
    pass


def main(options: Options) -> None:
    from streamproc.local.tether import unwind_on_termination
    from streamproc.simulate.run import simulate

    unwind_on_termination()
    print(simulate(options))
