# Values reach commands quoted, or through the environment, and never as shell text of their own.
# The socket is always named, so that a service that is not running is an error.
hotpatch_command: "{{ hotpatch_ctl | quote }} --json --socket {{ hotpatch_socket | quote }}"
hotpatch_change: >-
  {{ hotpatch_command }} {{ hotpatch_options | map('string') | map('quote') | join(' ') }}
  {{ '--dry-run' if ansible_check_mode else '' }}
hotpatch_read_patch: >-
  {{ lookup('pipe', 'base64 <' ~ (hotpatch_patch | expanduser | realpath | quote))
     if hotpatch_patch else '' }}
hotpatch_limits: >-
  {{ '--for=' ~ (hotpatch_for | string | quote) if hotpatch_for | string | length > 0 else '' }}
  {{ '--resume' if hotpatch_resume | bool else '' }}
hotpatch_install_file: base64 -d | {{ hotpatch_change }} {{ hotpatch_limits }} install /dev/stdin --name="$NAME"
hotpatch_install_edits: >-
  {{ hotpatch_change }} {{ hotpatch_limits }} set --all --install --name="$NAME" --
  {{ hotpatch_set | map('string') | map('quote') | join(' ') }}
