- name: Check the variables
  ansible.builtin.assert:
    that:
      - hotpatch_state in ['present', 'absent']
      - hotpatch_revert in ['batch', 'all']
      - hotpatch_set is not string and not (hotpatch_set and hotpatch_patch)
      - hotpatch_state == 'absent' or hotpatch_set | length > 0 or (hotpatch_patch | expanduser) is file
      - hotpatch_state == 'absent' or hotpatch_health_check | string | length > 0
      - hotpatch_name | length > 0
      - hotpatch_soak | string is match('[0-9]+$')
      - hotpatch_options is not string and hotpatch_exclude is not string
    fail_msg: >-
      Set hotpatch_patch to a file or else hotpatch_set to a list, and hotpatch_health_check to a
      command. hotpatch_state is present or absent, hotpatch_revert is batch or all,
      hotpatch_soak is whole seconds without a unit, and hotpatch_options and hotpatch_exclude are
      lists.
    quiet: true
  any_errors_fatal: true

- name: List the programs to leave alone
  ansible.builtin.include_tasks: exclude.yml
  when: hotpatch_state == 'present' and hotpatch_exclude is not none

- name: Install
  ansible.builtin.include_tasks: install.yml
  when: hotpatch_state == 'present'

- name: Uninstall
  ansible.builtin.include_tasks: uninstall.yml
  when: hotpatch_state == 'absent'
