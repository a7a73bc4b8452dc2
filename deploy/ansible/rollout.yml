# ansible-playbook -i INVENTORY rollout.yml -e hotpatch_patch=fix.o \
#     -e '{"hotpatch_health_check": "curl -fsS http://localhost/health"}'
- name: Roll a patch out, to a canary first and then in batches
  hosts: "{{ hotpatch_hosts | default('all') }}"
  # A rollback is one batch, so that a host which is down does not keep the patch on the rest.
  serial:
    - "{{ '100%' if hotpatch_state | default('') == 'absent' else hotpatch_canaries | default(1) }}"
    - "{{ hotpatch_batch | default('25%') }}"
  gather_facts: false
  become: true
  roles:
    - hotpatch
