"""Remove what no output or effect depends on."""
