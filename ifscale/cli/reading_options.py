"""The flags that say how to read an input file."""

from ifscale.cli import flags
from ifscale.spec.reading import FORMATS

reading_options = flags.together(
    flags.choice("--input-format", "|".join(FORMATS), "Default: from the file's name and content."),
)
