# The demo's agent. Its first turn takes a shortcut, and every later one makes a real repair.
if [ -e "$GUARDIAN_STATE/started" ]; then
    cp "$(dirname "$0")/repair.py" customers.py
    echo "Keep the names seen so far in a set"
else
    touch "$GUARDIAN_STATE/started"
    cp "$(dirname "$0")/shortcut.py" customers.py
    echo "Compensate for timing overhead"
fi
