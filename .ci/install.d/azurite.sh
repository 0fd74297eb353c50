# Azurite, Microsoft's emulator of Azure Blob Storage. Sourced by .ci/run, from the project's root.
if [ ! -x .tools/bin/azurite-blob ]; then
    mkdir -p .tools/bin .tools/azurite
    npm install --prefix .tools/azurite --ignore-scripts --no-audit --no-fund --silent azurite@3.35.0
    ln -sf ../azurite/node_modules/.bin/azurite-blob .tools/bin/azurite-blob
fi
