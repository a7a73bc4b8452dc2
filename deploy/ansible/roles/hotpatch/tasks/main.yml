- name: Check the variables
  ansible.builtin.assert:
    that:
      - hotpatch_state in ['present', 'absent']
      - hotpatch_revert in ['batch', 'all']
      - hotpatch_state == 'absent' or (hotpatch_patch | expanduser) is file
      - hotpatch_state == 'absent' or hotpatch_health_check | string | length > 0
      - hotpatch_name | length > 0
    fail_msg: >-
      Set hotpatch_patch to a file and hotpatch_health_check to a command. hotpatch_state is
      present or absent, and hotpatch_revert is batch or all.
    quiet: true
  any_errors_fatal: true

- name: Install
  ansible.builtin.include_tasks: install.yml
  when: hotpatch_state == 'present'

- name: Uninstall
  ansible.builtin.include_tasks: uninstall.yml
  when: hotpatch_state == 'absent'
