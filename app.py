"""The dashboard's entry point: `streamlit run app.py`, or `guardian dashboard`."""

from guardian.dashboard.navigation import run_app

run_app()
