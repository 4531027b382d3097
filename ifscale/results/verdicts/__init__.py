"""What reviewers decided: the `keys` of cases, `filled` lists, and the `store`."""
