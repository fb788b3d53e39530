"""Run tests of rules, which are written as TOML files, and measure how well they cover the rules."""
