"""The flags that say how to read an input file."""

import click

from ifscale.cli import flags
from ifscale.spec.reading import DATE_ORDERS, DECIMALS, FORMATS

reading_options = flags.together(
    flags.choice("--input-format", "|".join(FORMATS), "Default: from the file's name and content."),
    click.option("--encoding", metavar="NAME", help="Default: UTF-8, UTF-16 or Windows-1252."),
    click.option("--delimiter", metavar="MARK", help="What separates CSV fields: ';', tab, ..."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook that has several."),
    flags.number("--header-row", int, "N", "The row with the column names, counting from 1."),
    flags.number("--footer-rows", int, "N", "Rows to skip at the end, such as totals."),
    flags.repeated("--missing", metavar="TEXT", help="Means missing, instead of NA, ? and so on."),
    flags.choice("--decimal", "|".join(DECIMALS), "The decimal mark: it settles 1.234 and 1,234."),
    flags.choice("--date-order", "|".join(DATE_ORDERS), "Day or month first, as in 01/02/2024."),
    flags.number("--earliest-year", int, "YEAR", "Two-digit years start here. Default: 1969."),
    flags.comma_list("--text-columns", "Columns to keep as text, whatever they look like."),
    flags.comma_list("--number-columns", "Columns of numbers, even with leading zeros."),
)
