#compdef hotpatchctl hotpatch-build

_hotpatch_options() {
  local -a found=(${(fu)"$($@ --help 2>/dev/null | grep -oE -- '--[a-z][a-z-]+')"})
  _wanted options expl option compadd -a found
}

_hotpatch_patch_names() {
  local -a found=(${(fu)"$($@ --json 2>/dev/null | sed -n 's/^ *"name": "\([^"\\]*\)",$/\1/p')"})
  _wanted patches expl patch compadd -a found
}

_hotpatchctl() {
  local -a plain target socket found
  local valued='--(for|timeout|max-pause|name|expect|to|off-stack|reader|loader)' i
  case $words[CURRENT-1] in
    (--exe|--debug-file|--socket|--with|--signature|--output|--core) _files; return ;;
    (--cgroup) _files -/ -W /sys/fs/cgroup; return ;;
    (--tree) _pids; return ;;
    (--container)
      found=(${(fu)"$(grep -ohE '[0-9a-f]{64}' /proc/[0-9]*/cgroup 2>/dev/null | cut -c-12)"})
      _wanted containers expl container compadd -a found; return ;;
    (--unit)
      found=(${${(f)"$(systemctl list-units --plain --no-legend --state=active \
        --type=service,scope,slice 2>/dev/null)"}%% *})
      _wanted units expl unit compadd -a found; return ;;
    (${~valued}) return 1 ;;
  esac
  for ((i = 2; i < CURRENT; i++)); do
    case $words[i] in
      (--all) target=(--all) ;;
      (--unit|--exe|--tree|--cgroup|--container) target=(${(Q)words[i,i+1]}); ((i++)) ;;
      (--(unit|exe|tree|cgroup|container)=*) target=(${(Q)words[i]}) ;;
      (--socket=*) socket=(${(Q)words[i]}) ;;
      (--socket) socket=(${(Q)words[i,i+1]}); ((i++)) ;;
      (${~valued}|--debug-file|--with|--signature|--output|--core) ((i++)) ;;
      (-*) ;;
      (*) plain+=($words[i]) ;;
    esac
  done
  if [[ $PREFIX == -* ]]; then
    _hotpatch_options $words[1] $plain[1]
    return
  fi
  (($#target)) || target=($plain[2])
  case $plain[1],${target[1]:+targeted} in
    (,*)
      found=(${(f)"$($words[1] --help | sed -n 's/^  \([a-z]\+\) .*/\1/p')"})
      _wanted commands expl command compadd -a found ;;
    (install,*|inspect,*|apply,targeted) _files ;;
    (uninstall,) _hotpatch_patch_names $words[1] $socket status ;;
    (revert,targeted|verify,targeted) _hotpatch_patch_names $words[1] $socket list $target ;;
    (status,*|*,targeted) return 1 ;;
    (*) _pids ;;
  esac
}

local expl
if [[ $service == hotpatchctl ]]; then
  _hotpatchctl
elif [[ $PREFIX == -* ]]; then
  _hotpatch_options $words[1]
elif [[ $words[CURRENT-1] == --source ]]; then
  _files -/
else
  _files
fi
