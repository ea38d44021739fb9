# A kind with rules at every level, from each of Kubernetes' CEL libraries.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: routes.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Route, plural: routes}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
        properties:
          spec:
            type: object
            required: [hosts, paths]
            x-kubernetes-validations:
            - rule: "!has(self.sources) || !has(self.public) || !self.public"
            - rule: self.paths.map(p, size(p.backends)).sum() <= 32
            properties:
              public: {type: boolean}
              minVersion:
                type: string
                maxLength: 32
                x-kubernetes-validations:
                - rule: isSemver(self) && semver(self).major() >= 1
                - rule: "!semver(self).isLessThan(semver(oldSelf))"
              sources:
                type: array
                maxItems: 8
                items:
                  type: string
                  maxLength: 43
                  x-kubernetes-validations:
                  - rule: isCIDR(self) && cidr(self) == cidr(self).masked()
              hosts:
                type: array
                maxItems: 8
                x-kubernetes-list-type: set
                x-kubernetes-validations:
                - rule: "!sets.intersects(self, ['localhost'])"
                items:
                  type: string
                  maxLength: 253
                  x-kubernetes-validations:
                  - rule: "!format.dns1123Subdomain().validate(self).hasValue()"
                  - rule: "!isIP(self)"
              paths:
                type: array
                maxItems: 8
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                x-kubernetes-validations:
                - rule: self.all(a, self.exists_one(b, a.prefix == b.prefix))
                - rule: self.all(i, p, i == 0 || size(p.prefix) <= size(self[i - 1].prefix))
                items:
                  type: object
                  required: [name, prefix, backends]
                  x-kubernetes-validations:
                  - rule: has(self.redirect) != (size(self.backends) > 0)
                  - rule: size(self.backends) == 0 || self.backends.map(b, b.weight).sum() == 100
                  - rule: self.?timeout.orValue(duration('1s')) <= duration('1h')
                  properties:
                    name: {type: string, maxLength: 63}
                    timeout: {type: string, format: duration}
                    prefix:
                      type: string
                      maxLength: 128
                      x-kubernetes-validations:
                      - rule: self.startsWith('/') && !self.contains('//')
                      - rule: self.matches('^[-/a-z0-9._]+$')
                      - rule: "!('..' in self.split('/'))"
                    redirect:
                      type: string
                      maxLength: 256
                      x-kubernetes-validations:
                      - rule: isURL(self) && url(self).getScheme() == 'https'
                    maxBody:
                      type: string
                      maxLength: 16
                      x-kubernetes-validations:
                      - rule: isQuantity(self) && quantity(self).isLessThan(quantity('1Gi'))
                    backends:
                      type: array
                      maxItems: 8
                      items:
                        type: object
                        required: [service, port]
                        x-kubernetes-validations:
                        - rule: "!has(self.__namespace__) || self.__namespace__ != 'kube-system'"
                        properties:
                          service: {type: string, maxLength: 63}
                          namespace: {type: string, maxLength: 63}
                          weight: {type: integer, default: 100}
                          port:
                            x-kubernetes-int-or-string: true
                            maxLength: 15
                            x-kubernetes-validations:
                            - rule: "type(self) == int ? self > 0 && self < 65536 : self == self.lowerAscii()"
