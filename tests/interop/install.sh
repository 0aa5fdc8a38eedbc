# shellcheck shell=bash
# Installs packages into directories under target/, once for each list of packages.

installs=${root:?}/target/interop

is_installed() {
    [[ -f $1/installed && $(<"$1/installed") == "${*:2}" ]]
}

# install_python DIRECTORY PACKAGE...
install_python() {
    is_installed "$@" && return
    python3 -m venv --clear "$1" &&
        { (($# == 1)) || "$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}"; } &&
        echo "${*:2}" >"$1/installed"
}

# install_node DIRECTORY PACKAGE...
install_node() {
    is_installed "$@" && return
    mkdir -p "$installs" &&
        npm install --prefix "$1" --no-save --ignore-scripts --no-audit --no-fund "${@:2}" &&
        echo "${*:2}" >"$1/installed"
}
