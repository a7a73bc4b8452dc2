# The patch file, on the controller.
hotpatch_patch: ""
# Its signature, for hosts with trusted keys. By default the file beside it, if there is one.
hotpatch_signature: "{{ hotpatch_patch ~ '.sig' if (hotpatch_patch ~ '.sig') | expanduser is file else '' }}"
# Or, for every JVM, the arguments of `set`: ["java:com.acme.Lookup.lookup", "return null"].
hotpatch_set: []
# Its name, unless it names itself.
hotpatch_name: "{{ hotpatch_set | first if hotpatch_set else hotpatch_patch | basename | splitext | first }}"
# present or absent.
hotpatch_state: present
# Further arguments for install and uninstall, such as ["--timeout", "30s"].
hotpatch_options: []
# A time after which each host uninstalls the patch, such as 2h.
hotpatch_for: ""
# Whether to lift the suspension of a patch whose processes crashed.
hotpatch_resume: false
# The programs that no installed patch may reach. With null, the hosts keep the list that they have.
hotpatch_exclude: null
hotpatch_exclude_file: /etc/hotpatch/exclude

# A shell command that succeeds on a healthy host.
hotpatch_health_check: ""
# Whole seconds between patching and checking.
hotpatch_soak: 0
# How often a check that fails is repeated, and the seconds in between.
hotpatch_retries: 3
hotpatch_delay: 2
# What a failure reverts: the batch, or all that this run has patched.
hotpatch_revert: batch

hotpatch_ctl: hotpatchctl
hotpatch_socket: /run/hotpatch/hotpatch.sock
