# Docker Compose, which checks its file without an engine. Sourced by .ci/run.
if [ ! -x .tools/bin/docker-compose ]; then
    mkdir -p .tools/bin
    micromamba create --yes --quiet --prefix "$PWD/.tools/compose" -c conda-forge docker-compose
    ln -sf "$(find "$PWD/.tools/compose" -name docker-compose -type f -perm -u+x | head -n 1)" .tools/bin/
fi
