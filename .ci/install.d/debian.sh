# PgBouncer and promtool, unpacked from Debian's packages: installing them would start services.
# Sourced by .ci/run, from the project's root.
if [ ! -x .tools/bin/pgbouncer ] || [ ! -x .tools/bin/promtool ]; then
    mkdir -p .tools/bin .tools/debian
    (
        cd .tools/debian
        packages="pgbouncer libevent-2.1-7 libc-ares2 prometheus"
        # shellcheck disable=SC2086
        apt-get -qq download $packages || { apt-get -qq update && apt-get -qq download $packages; }
        for package in *.deb; do dpkg -x "$package" . && rm "$package"; done
    )
    ln -sf ../debian/usr/bin/promtool .tools/bin/promtool
    printf '#!/bin/sh\nLD_LIBRARY_PATH="%s" exec "%s" "$@"\n' \
        "$(echo "$PWD"/.tools/debian/usr/lib/*-linux-gnu)" "$PWD/.tools/debian/usr/sbin/pgbouncer" \
        >.tools/bin/pgbouncer
    chmod +x .tools/bin/pgbouncer
fi
command -v curl >/dev/null || { apt-get -qq update && apt-get -qq install -y curl; }
