# A pod for the DaemonSet to patch.
apiVersion: v1
kind: Pod
metadata:
  name: shop
spec:
  hostNetwork: true
  automountServiceAccountToken: false
  containers:
    - name: till
      image: localhost/hotpatch
      imagePullPolicy: Never
      command: [/shop/till, "7400"]
      securityContext:
        runAsUser: 1000
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      volumeMounts:
        - {name: shop, mountPath: /shop, readOnly: true}
  volumes:
    - name: shop
      hostPath: {path: /srv/work/shop}
