# Chromium, for the dashboard's tests. Sourced by .ci/run.
if ! command -v chromium >/dev/null; then
    apt-get -qq install -y chromium || { apt-get -qq update && apt-get -qq install -y chromium; }
fi
