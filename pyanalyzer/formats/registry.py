"""The list of formats. It is the only module that imports their packages."""

from pyanalyzer.core.format import FormatRegistry
from pyanalyzer.formats.ge.format import GeFormat
from pyanalyzer.formats.onnx.format import OnnxFormat
from pyanalyzer.formats.tables.format import BuffersFormat, FactsFormat
from pyanalyzer.formats.tflite.format import TfliteFormat
from pyanalyzer.formats.torch.format import TorchFormat

FORMATS = FormatRegistry(default=OnnxFormat())
FORMATS.register(GeFormat())
FORMATS.register(TorchFormat())
FORMATS.register(TfliteFormat())
FORMATS.register(BuffersFormat())
FORMATS.register(FactsFormat(FORMATS))
