# Completion for hotpatchctl and hotpatch-build. Names of patches, programs and units come from
# other people, so they are never handed to compgen -W, which would expand them.

_hotpatch_offer() {
    local word
    while IFS= read -r word; do
        [[ $word != "$cur"* ]] || COMPREPLY+=("$(printf %q "$word")")
    done
}

_hotpatch_files() {
    compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen "$1" -- "$cur")
}

_hotpatch_options() {
    _hotpatch_offer < <("$@" --help 2>/dev/null | grep -oE -- '--[a-z][a-z-]+' | sort -u)
}

_hotpatch_patch_names() {
    "$@" --json 2>/dev/null | sed -n 's/^ *"name": "\([^"\\]*\)",$/\1/p' | sort -u
}

_hotpatchctl() {
    local cur=${COMP_WORDS[COMP_CWORD]} typed=() words=() target=() socket=() i
    COMPREPLY=()
    # Bash splits --unit=NAME into three words.
    for i in "${COMP_WORDS[@]:0:COMP_CWORD}"; do
        [[ $i == = ]] || typed+=("$i")
    done
    [[ $cur != = ]] || cur=
    case ${typed[-1]} in
    --exe | --debug-file | --socket | --with | --signature | --output | --core) _hotpatch_files -f; return ;;
    --cgroup) cur=${cur:-/sys/fs/cgroup/}; _hotpatch_files -d; return ;;
    --tree) _hotpatch_offer < <(cd /proc && printf '%s\n' [0-9]*); return ;;
    --container)
        _hotpatch_offer < <(grep -ohE '[0-9a-f]{64}' /proc/[0-9]*/cgroup 2>/dev/null | cut -c-12 | sort -u)
        return ;;
    --for) return ;;
    --unit)
        _hotpatch_offer < <(systemctl list-units --plain --no-legend --state=active \
            --type=service,scope,slice 2>/dev/null | cut -d' ' -f1)
        return ;;
    --timeout | --max-pause | --name | --expect | --to | --off-stack | --reader | --loader) return ;;
    esac
    for ((i = 1; i < ${#typed[@]}; i++)); do
        case ${typed[i]} in
        --all) target=(--all) ;;
        --for) ((i++)) ;;
        --unit | --exe | --tree | --cgroup | --container) target=("${typed[@]:i++:2}") ;;
        --socket) socket=("${typed[@]:i++:2}") ;;
        --timeout | --max-pause | --name | --expect | --to | --off-stack | --reader | --debug-file | \
            --loader | --with | --signature | --output | --core) ((i++)) ;;
        -*) ;;
        *) words+=("${typed[i]}") ;;
        esac
    done
    if [[ $cur == -* ]]; then
        _hotpatch_options "$1" "${words[@]:0:1}"
        return
    fi
    [[ ${#target[@]} -gt 0 ]] || target=("${words[@]:1:1}")
    case ${words[0]-},${target[0]:+targeted} in
    ,*) _hotpatch_offer < <("$1" --help | sed -n 's/^  \([a-z]\+\) .*/\1/p') ;;
    install,* | inspect,* | apply,targeted) _hotpatch_files -f ;;
    uninstall,) _hotpatch_offer < <(_hotpatch_patch_names "$1" "${socket[@]}" status) ;;
    revert,targeted | verify,targeted)
        _hotpatch_offer < <(_hotpatch_patch_names "$1" "${socket[@]}" list "${target[@]}") ;;
    status,* | *,targeted) ;;
    *) _hotpatch_offer < <(cd /proc && printf '%s\n' [0-9]*) ;;
    esac
}

_hotpatch_build() {
    local cur=${COMP_WORDS[COMP_CWORD]}
    COMPREPLY=()
    if [[ $cur == -* ]]; then
        _hotpatch_options "$1"
    elif [[ ${COMP_WORDS[COMP_CWORD - 1]} == --source ]]; then
        _hotpatch_files -d
    else
        _hotpatch_files -f
    fi
}

complete -F _hotpatchctl hotpatchctl
complete -F _hotpatch_build hotpatch-build
