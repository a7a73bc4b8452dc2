- name: Ask the patch for its name
  ansible.builtin.shell:
    cmd: "{{ hotpatch_with_file }} {{ hotpatch_command }} inspect {{ hotpatch_file_arguments }}"
    stdin: "{{ hotpatch_read_patch }}"
  environment:
    NAME: "{{ hotpatch_name }}"
  register: hotpatch_contents
  check_mode: false
  changed_when: false
  when: hotpatch_patch | length > 0

- name: Revert and remove the patch
  ansible.builtin.shell: '{{ hotpatch_change }} uninstall -- "$NAME"'
  environment:
    NAME: >-
      {{ (hotpatch_contents.stdout | from_json).parameters.patch.name
         if hotpatch_patch | length > 0 else hotpatch_name }}
  register: hotpatch_removal
  check_mode: false
  changed_when: hotpatch_removal.rc == 0 and (hotpatch_removal.stdout | from_json).parameters.changed
