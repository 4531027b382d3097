"""Tables whose cells carry no reliable type: CSV, JSON Lines and spreadsheets."""
