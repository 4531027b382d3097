"""Sessions, and the steps that an audit's stages share."""
