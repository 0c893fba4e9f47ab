"""The dashboard's launcher and shared parts, snapshots, and the HTTP API.

A `*_view` module builds HTML fragments and charts, for pages and snapshots alike. A `*_widgets`
module places them on a Streamlit page.
"""
