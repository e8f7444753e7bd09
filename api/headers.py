"""Headers that tell a browser what our pages may load, and who may embed or keep them."""

from collections.abc import Sequence

from flask import Flask, Response


def register(server: Flask, script_hashes: Sequence[str], embedded_in: Sequence[str]) -> None:
    policy = {
        "default-src": ["'self'"],
        # Injected and foreign scripts stay blocked. Tools that drive a browser need eval to wait for a page.
        "script-src": ["'self'", "'unsafe-eval'", *script_hashes],
        "style-src": ["'self'", "'unsafe-inline'"],  # Plotly and AG Grid write their own
        "img-src": ["'self'", "data:", "blob:"],  # icons, and figures saved as pictures
        "font-src": ["'self'", "data:"],
        "object-src": ["'none'"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'self'", *embedded_in],
    }
    headers = {
        "Content-Security-Policy": "; ".join(f"{name} {' '.join(sources)}" for name, sources in policy.items()),
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "same-origin",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Cache-Control": "no-cache",
        **({} if embedded_in else {"X-Frame-Options": "SAMEORIGIN"}),
    }

    @server.after_request
    def add_headers(response: Response) -> Response:
        for name, value in headers.items():
            response.headers.setdefault(name, value)
        # A cache on the way must not hand one person's reply to another who has not signed in.
        response.cache_control.public, response.cache_control.private = False, True
        return response
