"""A sensor that asks a Python function."""

from tidewheel.authoring.context import Context
from tidewheel.authoring.operators.python import CallsPython
from tidewheel.authoring.sensors.base import BaseSensorOperator, PokeReturnValue


class PythonSensor(CallsPython, BaseSensorOperator):
    def poke(self, context: Context) -> PokeReturnValue:
        result = self.call(context)
        return result if isinstance(result, PokeReturnValue) else PokeReturnValue(bool(result))
