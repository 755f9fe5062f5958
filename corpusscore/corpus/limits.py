"""The limits that keep reading in bounded memory. Each is far above real use; docs/inputs.md lists them."""

MIB = 1 << 20

# Twenty times the longest sentence that any model takes. A longer side is `too_long`, and cut in the table.
MAX_SIDE_CHARACTERS = 100_000
# A line, or an XML unit, is held in memory whole up to here.
MAX_RECORD_BYTES = 16 * MIB
# A quote that is still open after so many lines was never meant to hold them.
MAX_LINES_IN_CELL = 1_000
MAX_COLUMNS = 1_000
# Inline tags in real translation memories nest less than ten deep.
MAX_XML_DEPTH = 100
# Text compresses 3 to 10 times, and XML up to 50. Small files are let off, since they cannot do harm.
MAX_DECOMPRESSION_RATIO = 500
HARMLESS_BYTES = 128 * MIB
