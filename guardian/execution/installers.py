"""The commands that install a project's dependencies, by lock file."""

_CREATE_VENV = "python3 -m venv .venv && .venv/bin/python -m pip install"
# In order of precedence. Each creates `.venv` or `node_modules` in the working directory.
INSTALL_COMMANDS = {
    "uv.lock": ["uv", "sync", "--locked"],
    "poetry.lock": ["env", "POETRY_VIRTUALENVS_IN_PROJECT=true", "poetry", "install"],
    "pdm.lock": ["pdm", "sync"],
    "Pipfile.lock": ["env", "PIPENV_VENV_IN_PROJECT=1", "pipenv", "sync", "--dev"],
    "pnpm-lock.yaml": ["pnpm", "install", "--frozen-lockfile"],
    "npm-shrinkwrap.json": ["npm", "ci", "--no-audit", "--no-fund"],
    "package-lock.json": ["npm", "ci", "--no-audit", "--no-fund"],
    "yarn.lock": ["yarn", "install", "--frozen-lockfile"],
    "bun.lock": ["bun", "install", "--frozen-lockfile"],
    "bun.lockb": ["bun", "install", "--frozen-lockfile"],
    "requirements.txt": ["sh", "-c", f"{_CREATE_VENV} -r requirements.txt"],
    "package.json": ["npm", "install", "--no-package-lock", "--no-audit", "--no-fund"],
}
