# MinIO, a real S3 server, from conda-forge. Sourced by .ci/run, from the project's root.
if [ ! -x .tools/bin/minio ]; then
    mkdir -p .tools/bin
    [ -x .tools/minio/bin/minio ] ||
        micromamba create --yes --quiet --prefix "$PWD/.tools/minio" -c conda-forge minio-server
    ln -sf ../minio/bin/minio .tools/bin/minio
fi
