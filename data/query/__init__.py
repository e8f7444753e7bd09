"""Questions and answers. Pages, the API and the command line all put a `Query` to a `Source`."""
