"""The Datalog front end: parse and check rules, optimise them for one query, and explain the answers.

A program passes through the modules in this order:

    parser, subset                     text becomes the classes of `syntax`
    program, checker, scopes, strata   files are joined; types, safety and stratification are checked
    program_slice, pushdown            rules, rows and columns that a query cannot need are dropped
    inliner, magic_sets                the rest is rewritten to derive fewer rows

The result is a `Job` for the `engines` package. Nothing here knows what the relations describe.
"""
