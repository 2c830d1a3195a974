# What `deploy --managed` writes, for those who keep such things in git.
apiVersion: dunnage.dev/v1alpha1
kind: Package
metadata:
  name: greeter
  namespace: greeting
spec:
  source:
    url: oci://registry.example.com/team/greeter:1.0.0
  inputs:
    GREETING: hello
  inputsFrom:
    - secretRef: {name: greeter-inputs}
  connected: true       # a pod may not push the image, so the nodes pull it from its origin
  interval: 10m
  drift: correct
  approval: manual
  outputs:
    secretName: greeter-outputs
