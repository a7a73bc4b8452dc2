# Keeps the patches of the ConfigMap `patches` installed on each node. See docs/containers.md.
apiVersion: v1
kind: Namespace
metadata:
  name: hotpatch
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: hotpatch
  namespace: hotpatch
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: hotpatch
  template:
    metadata:
      labels:
        app.kubernetes.io/name: hotpatch
    spec:
      hostPID: true
      # It opens no port. This way it also starts on a node whose pod network is down.
      hostNetwork: true
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      # The daemon lets a change that is under way finish.
      terminationGracePeriodSeconds: 360
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: hotpatch
          # Built from deploy/container/Containerfile. Put in the name that it has in your registry.
          image: hotpatch:0.1.0
          securityContext:
            privileged: true
          # There is no limit: a worker that is throttled holds the target's threads for longer.
          resources:
            requests:
              cpu: 50m
              memory: 64Mi
          readinessProbe:
            exec:
              command:
                - sh
                - -c
                - test -e /run/hotpatch/hotpatch.sock.in-step && hotpatchctl status
            periodSeconds: 10
            timeoutSeconds: 30
          volumeMounts:
            - {name: patches, mountPath: /patches, readOnly: true}
            - {name: config, mountPath: /etc/hotpatch, readOnly: true}
            - {name: store, mountPath: /var/lib/hotpatch}
            - {name: tracing, mountPath: /sys/kernel/tracing, readOnly: true}
      volumes:
        - name: patches
          configMap:
            name: patches
        # The trusted keys are the node's, so whoever may only edit the ConfigMap cannot add one.
        - name: config
          hostPath: {path: /etc/hotpatch, type: DirectoryOrCreate}
        # It outlives the pod, so that the next one can take off what has left the ConfigMap.
        - name: store
          hostPath: {path: /var/lib/hotpatch-daemonset, type: DirectoryOrCreate}
        # Before Linux 6.15, this is how the daemon learns that a patched process has crashed.
        - name: tracing
          hostPath: {path: /sys/kernel/tracing}
