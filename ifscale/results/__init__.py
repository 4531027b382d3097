"""What an audit gives: the result object, its folder and the files in it."""
