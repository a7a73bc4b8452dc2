- name: Make the service's configuration directory
  ansible.builtin.file:
    path: "{{ hotpatch_exclude_file | dirname }}"
    state: directory
    mode: u=rwx,go=rx

- name: Write the list
  ansible.builtin.copy:
    content: "{% for program in hotpatch_exclude %}{{ program }}\n{% endfor %}"
    dest: "{{ hotpatch_exclude_file }}"
    mode: u=rw,go=r
