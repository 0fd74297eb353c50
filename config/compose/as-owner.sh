#!/bin/sh
# Usage, as root: as-owner FOLDER COMMAND...
# Runs the command as the folder's owner, so that what it writes there belongs to the host's user.
# It keeps CAP_LEASE, with which tpf can tell that anyone's file is still open for writing.
# Docker itself gives no added capability to a container that starts as another user than root.
set -eu
folder=$1
shift
exec setpriv --reuid "$(stat -c %u "$folder")" --regid "$(stat -c %g "$folder")" --clear-groups \
    --inh-caps +lease --ambient-caps +lease -- "$@"
