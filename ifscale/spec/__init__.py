"""What to audit: frozen, validated settings from TOML, flags or keywords."""
