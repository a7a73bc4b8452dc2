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
hotpatch_read_signature: >-
  {{ lookup('pipe', 'base64 <' ~ (hotpatch_signature | expanduser | realpath | quote))
     if hotpatch_patch and hotpatch_signature else '' }}
# The command that follows gets the patch on its input, and the signature on descriptor 3.
hotpatch_with_file: >-
  exec 4<&0; printf %s {{ hotpatch_read_signature | quote }} | base64 -d | { exec 3<&0; base64 -d <&4 |
hotpatch_file_arguments: >-
  /dev/stdin --name="$NAME" {{ '--signature /dev/fd/3' if hotpatch_read_signature else '' }}; }
hotpatch_install_file: >-
  {{ hotpatch_with_file }} {{ hotpatch_change }} {{ hotpatch_limits }} install {{ hotpatch_file_arguments }}
hotpatch_install_edits: >-
  {{ hotpatch_change }} {{ hotpatch_limits }} set --all --install --name="$NAME" --
  {{ hotpatch_set | map('string') | map('quote') | join(' ') }}
