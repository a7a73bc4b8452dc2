- name: Note who is in this batch
  ansible.builtin.set_fact:
    hotpatch_batch_hosts: "{{ ansible_play_batch }}"
    hotpatch_is_healthy: false

# Ansible would drop an unreachable host at once, and with it the notes and the revert below.
- name: Patch and check
  ignore_unreachable: true
  vars:
    hotpatch_reply: "{{ (hotpatch_install.stdout | default('{}', true) | from_json).parameters | default({}) }}"
  block:
    - name: Install the patch
      ansible.builtin.shell:
        cmd: "{{ hotpatch_install_edits if hotpatch_set else hotpatch_install_file }}"
        stdin: "{{ '' if hotpatch_set else hotpatch_read_patch }}"
      environment:
        NAME: "{{ hotpatch_name }}"
      register: hotpatch_install
      check_mode: false
      changed_when: >-
        hotpatch_reply.changed | default(false) or
        hotpatch_reply.results | default([]) | selectattr('outcome', 'eq', 'done') | list | length > 0

    - name: Let it run
      ansible.builtin.wait_for:
        timeout: "{{ hotpatch_soak }}"
      register: hotpatch_soaked
      when: hotpatch_soak | int > 0 and hotpatch_install is changed and not ansible_check_mode

    - name: Check the host's health
      ansible.builtin.shell: "{{ hotpatch_health_check | string }}"
      register: hotpatch_health
      changed_when: false
      until: hotpatch_health.rc == 0
      retries: "{{ hotpatch_retries }}"
      delay: "{{ hotpatch_delay }}"
      when: hotpatch_install is reachable and not ansible_check_mode

    - name: Check that no process is still exposed
      ansible.builtin.shell: "{{ hotpatch_command }} status"
      vars:
        hotpatch_is_covered: >-
          {{ hotpatch_status.rc in [0, 7] and
             (hotpatch_status.stdout | from_json).parameters.patches
             | selectattr('name', 'eq', hotpatch_reply.name) | map(attribute='processes') | flatten
             | rejectattr('state', 'in', ['patched', 'excluded']) | list | length == 0 and
             (hotpatch_status.stdout | from_json).parameters.patches
             | selectattr('name', 'eq', hotpatch_reply.name) | selectattr('suspensions', 'defined')
             | list | length == 0 }}
      register: hotpatch_status
      changed_when: false
      failed_when: not hotpatch_is_covered
      until: hotpatch_is_covered
      retries: "{{ hotpatch_retries }}"
      delay: "{{ hotpatch_delay }}"
      when: hotpatch_install is reachable and hotpatch_health is reachable and not ansible_check_mode

    - name: Note the success
      ansible.builtin.set_fact:
        hotpatch_is_healthy: true
      when:
        - hotpatch_install is reachable and hotpatch_soaked is reachable
        - hotpatch_health is reachable and hotpatch_status is reachable

  rescue:
    - name: Note the failure
      ansible.builtin.set_fact:
        hotpatch_is_healthy: false

  always:
    - name: Note how to take back what this run installed
      ansible.builtin.set_fact:
        hotpatch_undo:
          command: '{{ hotpatch_change }} uninstall -- "$NAME"'
          name: "{{ hotpatch_reply.name }}"
      when: hotpatch_reply.changed | default(false) and not ansible_check_mode

- name: Revert and halt
  vars:
    hotpatch_sick: >-
      {{ hotpatch_batch_hosts | map('extract', hostvars) | rejectattr('hotpatch_is_healthy')
         | map(attribute='inventory_hostname') | list }}
  when: hotpatch_sick | length > 0
  block:
    - name: Revert
      ansible.builtin.shell: "{{ hostvars[item].hotpatch_undo.command }}"
      environment:
        NAME: "{{ hostvars[item].hotpatch_undo.name }}"
      delegate_to: "{{ item }}"
      loop: "{{ ansible_play_hosts_all if hotpatch_revert == 'all' else hotpatch_batch_hosts }}"
      when: hostvars[item].hotpatch_undo is defined
      run_once: true
      ignore_errors: true
      ignore_unreachable: true
      register: hotpatch_reverts

    # With its whole batch failed, Ansible starts no other.
    - name: Halt
      vars:
        hotpatch_tried: "{{ hotpatch_reverts.results | default([]) | reject('skipped') | list }}"
        hotpatch_reverted: >-
          {{ hotpatch_tried | selectattr('rc', 'defined') | selectattr('rc', 'eq', 0)
             | map(attribute='item') | list }}
        hotpatch_lost: >-
          {{ hotpatch_batch_hosts | map('extract', hostvars)
             | selectattr('hotpatch_install', 'unreachable') | map(attribute='inventory_hostname')
             | list if not ansible_check_mode else [] }}
      ansible.builtin.fail:
        msg: >-
          The rollout halts, because {{ hotpatch_sick | join(', ') }} failed.
          Reverted: {{ hotpatch_reverted | join(', ') or 'none' }}.
          Could not be reverted:
          {{ hotpatch_tried | map(attribute='item') | difference(hotpatch_reverted) | join(', ') or 'none' }}.{{
          ' Gave no answer to the install, and may have the patch: %s.' % hotpatch_lost | join(', ')
          if hotpatch_lost else '' }}
